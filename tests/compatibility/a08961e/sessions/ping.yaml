# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  client: "10.0.0.1:40000"
  server: "10.0.0.2:7"
  legs:

  - from: client  # leg 1: "PING\n"
    frame: 1
    tokens:
    - {id: 0, string: "PING"}
    - {id: 1, delimiter: "\n"}

  - from: server  # leg 2: "200 PONG\n"
    frame: 2
    tokens:
    - {id: 0, number: 200}
    - {id: 1, delimiter: " "}
    - {id: 2, string: "PONG"}
    - {id: 3, delimiter: "\n"}
