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
      - {id: 3, blob: "00"}
      - id: 4  # "\x04MQTT"
        group:
        - {id: 5, length: 6, as: u8}
        - {id: 6, string: "MQTT"}
      - id: 7  # "\x04\x02\x00<\x00"
        group:
        - {id: 8, length: 9, as: u8}
        - id: 9  # "\x02\x00<\x00"
          group:
          - {id: 10, length: 11, as: u16le}
          - {id: 11, blob: "3c 00"}
      - id: 12  # "\x04lamp"
        group:
        - {id: 13, length: 14, as: u8}
        - {id: 14, string: "lamp"}
