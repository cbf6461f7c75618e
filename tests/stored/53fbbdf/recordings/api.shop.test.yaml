version: 1
captured: sha256-83a29125bcfa235a
methods:
  POST /orders:
    strategy:
      name: recorded-replay
      atEnd: repeat
    entries:
    - input:
        method: POST
        path: /orders
        query: {}
        headers:
          host: api.shop.test
          user-agent: curl/7.88.1
          authorization: Bearer masked9a33ab0e35a1af83f8
          content-type: application/json
          accept: application/json
          content-length: "77"
        body:
          ref: e1b9d691-d86e-484b-b59f-b859d4e7159e
          cents: 4200
          pin: "8880000386151987"
      output:
        status: 201
        headers:
          content-type: "application/json; charset=utf-8"
          date: "Sat, 02 Jan 2027 08:52:53 GMT"
          server: Python/3.11 aiohttp/3.14.5
        body: "{\"id\": \"ord_17\", \"ref\": \"e1b9d691-d86e-484b-b59f-b859d4e7159e\", \"cents\": 4200}"
      recordedAt: "2027-01-02T08:52:53.573629Z"
  POST /token:
    strategy:
      name: recorded-replay
      atEnd: repeat
    entries:
    - input:
        method: POST
        path: /token
        query: {}
        headers:
          host: api.shop.test
          user-agent: curl/7.88.1
          accept: "*/*"
          content-length: "82"
          content-type: application/x-www-form-urlencoded
        body:
          grant_type: client_credentials
          client_secret: maskedb5afae2a5cb74e7e4c
      output:
        status: 200
        headers:
          content-type: "application/json; charset=utf-8"
          date: "Sat, 02 Jan 2027 08:52:53 GMT"
          server: Python/3.11 aiohttp/3.14.5
        body: "{\"access_token\": \"masked9a33ab0e35a1af83f8\", \"expires_in\": 60}"
      recordedAt: "2027-01-02T08:52:53.531287Z"
