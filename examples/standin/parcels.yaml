openapi: 3.0.3
info: {title: Parcels, version: "1"}
servers:
  - url: https://parcels.example/v1
paths:
  /parcels:
    post:
      operationId: createParcel
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Parcel"}
          application/x-www-form-urlencoded:
            schema: {$ref: "#/components/schemas/Parcel"}
      responses:
        201:
          description: Booked
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Parcel"}
  /parcels/{id}:
    get:
      operationId: getParcel
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}}
      responses:
        200:
          description: The parcel
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Parcel"}
              example: {id: 7, city: Lyon, grams: 250}
        404:
          description: No such parcel
          content:
            application/json:
              example: {error: no such parcel}
components:
  schemas:
    Parcel:
      type: object
      required: [id, city, grams]
      properties:
        id: {type: integer, minimum: 1, readOnly: true}
        city: {type: string, minLength: 1}
        grams: {type: integer, minimum: 1, maximum: 30000}
