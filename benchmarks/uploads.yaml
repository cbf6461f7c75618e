openapi: 3.0.3
info: {title: Uploads, version: "1"}
paths:
  /imports:
    post: {operationId: imports.start, responses: {"202": {description: Queued}}}
  /files/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put: {operationId: files.put, responses: {"204": {description: Stored}}}
    get: {operationId: files.get, responses: {"200": {description: The file}}}
