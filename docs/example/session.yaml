version: 1
sessions:
- transport: udp
  legs:
  - from: client
    tokens:
    - {blob: "01"}
    - {blob: "05"}
    - {string: level}
  - from: server
    tokens:
    - {string: level 7}
