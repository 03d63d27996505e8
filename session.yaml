# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  client: "10.0.0.1:40000"
  server: "10.0.0.2:7"
  legs:

  - from: client  # leg 1: "\x10\x10\x00\x04MQTT\x04\x02\x00<\x00\x04lamp"
    frame: 1
    tokens:
    - {id: 0, blob: "10"}
    - {id: 1, length: 2, as: u8}
    - id: 2  # "\x00\x04MQTT\x04\x02\x00<\x00\x04lamp"
      group:
      - {id: 3, length: 4, as: u8}
      - {id: 4, blob: ""}
      - id: 5  # "\x04MQTT"
        group:
        - {id: 6, length: 7, as: u8}
        - {id: 7, string: "MQTT"}
      - id: 8  # "\x04\x02\x00<\x00"
        group:
        - {id: 9, length: 10, as: u8}
        - id: 10  # "\x02\x00<\x00"
          group:
          - {id: 11, length: 12, as: u16le}
          - {id: 12, blob: "3c 00"}
      - id: 13  # "\x04lamp"
        group:
        - {id: 14, length: 15, as: u8}
        - {id: 15, string: "lamp"}
