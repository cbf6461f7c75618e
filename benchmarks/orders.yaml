openapi: 3.0.3
info: {title: Orders, version: "1"}
paths:
  /orders/{id}:
    get:
      operationId: orders.get
      parameters: [{name: id, in: path, required: true, schema: {type: string, minLength: 3}}]
      responses:
        "200":
          description: The order
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
              example: {id: ord-1, status: paid, amountMinor: 4200, currency: EUR}
  /orders:
    post:
      operationId: orders.create
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [clientRef, amountMinor, currency]
              properties:
                clientRef: {type: string, minLength: 1}
                amountMinor: {type: integer, minimum: 1}
                currency: {type: string, pattern: "^[A-Z]{3}$"}
      responses:
        "201":
          description: The new order
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
components:
  schemas:
    Order:
      type: object
      required: [id, status, amountMinor, currency]
      properties:
        id: {type: string}
        status: {type: string, enum: [open, paid, refunded]}
        amountMinor: {type: integer, minimum: 1}
        currency: {type: string, pattern: "^[A-Z]{3}$"}
        createdAt: {type: string, format: date-time}
        tags: {type: array, maxItems: 3, items: {type: string}}
