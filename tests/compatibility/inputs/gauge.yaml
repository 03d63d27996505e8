# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  client: "10.0.0.1:40000"
  server: "10.0.0.2:7"
  legs:

  - from: client  # leg 1: "GA\x01\\\xe1\x00\x0bwho are you"
    frame: 1
    tokens:
    - {id: 0, blob: "47 41 01 5c e1"}
    - {id: 1, length: 2, as: u16be}
    - id: 2  # "who are you"
      group:
      - {id: 3, string: "who"}
      - {id: 4, delimiter: " "}
      - {id: 5, string: "are"}
      - {id: 6, delimiter: " "}
      - {id: 7, string: "you"}

  - from: server  # leg 2: "GA\x81\\\xe1\x00\x0bboilerhouse"
    frame: 2
    tokens:
    - {id: 0, blob: "47 41 81 5c e1"}
    - {id: 1, length: 2, as: u16be}
    - {id: 2, string: "boilerhouse"}

  - from: client  # leg 3: "GA\x02\x93*\x00\x0eread the level"
    frame: 3
    tokens:
    - {id: 0, blob: "47 41 02 93 2a"}
    - {id: 1, length: 2, as: u16be}
    - id: 2  # "read the level"
      group:
      - {id: 3, string: "read"}
      - {id: 4, delimiter: " "}
      - {id: 5, string: "the"}
      - {id: 6, delimiter: " "}
      - {id: 7, string: "level"}

  - from: server  # leg 4: "GA\x82\x93*\x00\x04\x00\x17\x01\x04"
    frame: 4
    tokens:
    - {id: 0, blob: "47 41 82 93 2a"}
    - {id: 1, length: 2, as: u16be}
    - {id: 2, blob: "00 17 01 04"}
