# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  client: "10.0.0.1:40000"
  server: "10.0.0.2:7"
  legs:

  - from: client  # leg 1: "READ abc\n"
    frame: 1
    tokens:
    - {id: 0, string: "READ"}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "abc"}
    - {id: 3, delimiter: "\n"}

  - from: server  # leg 2: "200 here\n"
    frame: 2
    tokens:
    - {id: 0, number: 200}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "here"}
    - {id: 3, delimiter: "\n"}

  - from: client  # leg 3: "NOTE id=7 label=fragile\n"
    frame: 3
    tokens:
    - {id: 0, string: "NOTE"}
    - {id: 1, delimiter: " "}
    - id: 2  # "id=7"
      group:
      - {id: 3, string: "id"}
      - {id: 4, delimiter: "="}
      - {id: 5, number: 7}
    - {id: 6, delimiter: " "}
    - id: 7  # "label=fragile"
      group:
      - {id: 8, string: "label"}
      - {id: 9, delimiter: "="}
      - {id: 10, string: "fragile"}
    - {id: 11, delimiter: "\n"}

  - from: server  # leg 4: "200 noted\n"
    frame: 4
    tokens:
    - {id: 0, number: 200}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "noted"}
    - {id: 3, delimiter: "\n"}
