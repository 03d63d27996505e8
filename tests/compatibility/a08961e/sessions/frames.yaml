# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  legs:

  - from: client  # leg 1: "\x01\x01\x00\x0b\x05alice\x00\x00\x0e\x10\x031"
    tokens:
    - {id: 0, number: 1, as: u8, name: "type"}
    - {id: 1, counter: 1, as: u8}
    - {id: 2, length: 3, as: u16be}
    - id: 3  # "\x05alice\x00\x00\x0e\x10\x03"
      group:
      - {id: 4, length: 5, as: u8}
      - {id: 5, string: "alice"}
      - {id: 6, number: 3600, as: u32be}
      - {id: 7, blob: "03"}
    - {id: 8, checksum: 0-3, as: u8, algorithm: sum8}

  - from: server  # leg 2: "\x81\x00\x00\x04\xa1\xb2\xc3\xd4o"
    tokens:
    - {id: 0, blob: "81 00"}
    - {id: 1, length: 2, as: u16be}
    - {id: 2, blob: "a1 b2 c3 d4"}
    - {id: 3, checksum: 0-2, as: u8, algorithm: sum8}

  - from: client  # leg 3: "\x02\x02\x00\r\xa1\xb2\xc3\xd4notes.txt\xb2"
    tokens:
    - {id: 0, number: 2, as: u8, name: "type"}
    - {id: 1, counter: 2, as: u8}
    - {id: 2, length: 3-4, as: u16be}
    - {id: 3, echo: leg 2 token 2, hex: "a1 b2 c3 d4"}
    - {id: 4, string: "notes.txt"}
    - {id: 5, checksum: 0-4, as: u8, algorithm: sum8}

  - from: server  # leg 4: "\x81\x00\x00\x04\xa1\xb2\xc3\xd4o"
    tokens:
    - {id: 0, blob: "81 00"}
    - {id: 1, length: 2, as: u16be}
    - {id: 2, blob: "a1 b2 c3 d4"}
    - {id: 3, checksum: 0-2, as: u8, algorithm: sum8}
