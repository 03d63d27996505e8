# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  legs:

  - from: server  # leg 1: "220 witness\r\n"
    tokens:
    - {id: 1000000, number: 220}
    - {id: 1000001, delimiter: " "}
    - {id: 1000002, string: "witness"}
    - {id: 1000003, delimiter: "\r\n"}

  - from: client  # leg 2: "USER alice\r\n"
    tokens:
    - {id: 1000000, string: "USER"}
    - {id: 1000001, delimiter: " "}
    - {id: 1000002, string: "alice", name: "user", dictionary: ["root"]}
    - {id: 1000003, delimiter: "\r\n"}

  - from: server  # leg 3: "200 ticket=6ca5\r\n"
    tokens:
    - {id: 1000000, number: 200}
    - {id: 1000001, delimiter: " "}
    - {id: 1000002, string: "ticket"}
    - {id: 1000003, delimiter: "="}
    - {id: 9, string: "6ca5"}
    - {id: 1000004, delimiter: "\r\n"}

  - from: client  # leg 4: "READ 6ca5 /pub/notes.txt 10\r\n"
    tokens:
    - {id: 1000000, string: "READ"}
    - {id: 1000001, delimiter: " "}
    - {id: 1000002, echo: leg 3 token 9, text: "6ca5"}
    - {id: 1000003, delimiter: " "}
    - id: 1000004  # "/pub/notes.txt"
      group:
      - {id: 1000005, delimiter: "/"}
      - {id: 1000006, string: "pub"}
      - {id: 1000007, delimiter: "/"}
      - {id: 1000008, string: "notes.txt", weight: 2}
    - {id: 1000009, delimiter: " "}
    - {id: 1000010, number: 10}
    - {id: 1000011, delimiter: "\r\n"}

  - from: server  # leg 5: "200 ticket=6ca5\r\n"
    tokens:
    - {id: 1000000, number: 200}
    - {id: 1000001, delimiter: " "}
    - {id: 1000002, string: "ticket"}
    - {id: 1000003, delimiter: "="}
    - {id: 1000004, string: "6ca5"}
    - {id: 1000005, delimiter: "\r\n"}
