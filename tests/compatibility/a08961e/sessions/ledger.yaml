# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  client: "10.0.0.1:40000"
  server: "10.0.0.2:7"
  legs:

  - from: server  # leg 1: "200 ledger\n"
    frame: 1
    tokens:
    - {id: 0, number: 200}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "ledger"}
    - {id: 3, delimiter: "\n"}

  - from: client  # leg 2: "NAME bob\n"
    frame: 2
    tokens:
    - {id: 0, string: "NAME"}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "bob"}
    - {id: 3, delimiter: "\n"}

  - from: server  # leg 3: "200 hello\n"
    frame: 3
    tokens:
    - {id: 0, number: 200}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "hello"}
    - {id: 3, delimiter: "\n"}

  - from: client  # leg 4: "TOTAL\n"
    frame: 4
    tokens:
    - {id: 0, string: "TOTAL"}
    - {id: 1, delimiter: "\n"}

  - from: server  # leg 5: "200 zero\n"
    frame: 5
    tokens:
    - {id: 0, number: 200}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "zero"}
    - {id: 3, delimiter: "\n"}
