# A fuzzproto session file
version: 1
sessions:
- transport: tcp
  client: "127.0.0.1:59024"
  server: "127.0.0.1:1883"
  legs:

  - from: client  # leg 1: "\x10\x17\x00\x04MQTT\x04\x02\x00<\x00\x0bthermometer"
    frame: 4
    tokens:
    - {id: 0, number: 16, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-8, as: u8, name: "mqtt.len"}
    - {id: 2, length: 3, as: u16be, name: "mqtt.proto_len"}
    - {id: 3, string: "MQTT", name: "mqtt.protoname"}
    - {id: 4, number: 4, as: u8, name: "mqtt.ver"}
    - {id: 5, number: 2, as: u8, name: "mqtt.conflags"}
    - {id: 6, number: 60, as: u16be, name: "mqtt.kalive"}
    - {id: 7, length: 8, as: u16be, name: "mqtt.clientid_len"}
    - {id: 8, string: "thermometer", name: "mqtt.clientid"}

  - from: server  # leg 2: " \x02\x00\x00"
    frame: 6
    tokens:
    - {id: 0, number: 32, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-3, as: u8, name: "mqtt.len"}
    - {id: 2, number: 0, as: u8, name: "mqtt.conack.flags"}
    - {id: 3, number: 0, as: u8, name: "mqtt.conack.val"}

  - from: client  # leg 3: "3 \x00\x18home/kitchen/temperature\x00\x0121..." (34 bytes)
    frame: 8
    tokens:
    - {id: 0, number: 51, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-10, as: u8, name: "mqtt.len"}
    - {id: 2, length: 3, as: u16be, name: "mqtt.topic_len"}
    - id: 3  # "home/kitchen/temperature"
      name: "mqtt.topic"
      group:
      - {id: 4, string: "home"}
      - {id: 5, delimiter: "/"}
      - {id: 6, string: "kitchen"}
      - {id: 7, delimiter: "/"}
      - {id: 8, string: "temperature"}
    - {id: 9, number: 1, as: u16be, name: "mqtt.msgid"}
    - id: 10  # "21.5"
      name: "mqtt.msg"
      group:
      - {id: 11, number: 21}
      - {id: 12, delimiter: "."}
      - {id: 13, number: 5}

  - from: server  # leg 4: "@\x02\x00\x01"
    frame: 9
    tokens:
    - {id: 0, number: 64, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2, as: u8, name: "mqtt.len"}
    - {id: 2, number: 1, as: u16be, name: "mqtt.msgid"}

  - from: client  # leg 5: "\xe0\x00"
    frame: 10
    tokens:
    - {id: 0, number: 224, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2, as: u8, name: "mqtt.len"}
    - {id: 2, blob: ""}
- transport: tcp
  client: "127.0.0.1:59040"
  server: "127.0.0.1:1883"
  legs:

  - from: client  # leg 1: "\x10#\x00\x04MQTT\x04\xc2\x00<\x00\x07display\x00\x05alice\x00\x07ex..." (37 bytes)
    frame: 17
    tokens:
    - {id: 0, number: 16, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-12, as: u8, name: "mqtt.len"}
    - {id: 2, length: 3, as: u16be, name: "mqtt.proto_len"}
    - {id: 3, string: "MQTT", name: "mqtt.protoname"}
    - {id: 4, number: 4, as: u8, name: "mqtt.ver"}
    - {id: 5, number: 194, as: u8, name: "mqtt.conflags"}
    - {id: 6, number: 60, as: u16be, name: "mqtt.kalive"}
    - {id: 7, length: 8, as: u16be, name: "mqtt.clientid_len"}
    - {id: 8, string: "display", name: "mqtt.clientid"}
    - {id: 9, length: 10, as: u16be, name: "mqtt.username_len"}
    - {id: 10, string: "alice", name: "mqtt.username"}
    - {id: 11, length: 12, as: u16be, name: "mqtt.passwd_len"}
    - {id: 12, string: "example", name: "mqtt.passwd"}

  - from: server  # leg 2: " \x02\x00\x00"
    frame: 19
    tokens:
    - {id: 0, number: 32, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-3, as: u8, name: "mqtt.len"}
    - {id: 2, number: 0, as: u8, name: "mqtt.conack.flags"}
    - {id: 3, number: 0, as: u8, name: "mqtt.conack.val"}

  - from: client  # leg 3: "\x82\x17\x00\x01\x00\x12home/+/temperature\x00"
    frame: 21
    tokens:
    - {id: 0, number: 130, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-10, as: u8, name: "mqtt.len"}
    - {id: 2, number: 1, as: u16be, name: "mqtt.msgid"}
    - {id: 3, length: 4, as: u16be, name: "mqtt.topic_len"}
    - id: 4  # "home/+/temperature"
      name: "mqtt.topic"
      group:
      - {id: 5, string: "home"}
      - {id: 6, delimiter: "/"}
      - {id: 7, delimiter: "+"}
      - {id: 8, delimiter: "/"}
      - {id: 9, string: "temperature"}
    - {id: 10, number: 0, as: u8, name: "mqtt.sub.qos"}

  - from: server  # leg 4: "\x90\x03\x00\x01\x00"
    frame: 22
    tokens:
    - {id: 0, number: 144, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-3, as: u8, name: "mqtt.len"}
    - {id: 2, number: 1, as: u16be, name: "mqtt.msgid"}
    - {id: 3, number: 0, as: u8, name: "mqtt.suback.qos"}

  - from: server  # leg 5: "1\x1e\x00\x18home/kitchen/temperature21.5"
    frame: 24
    tokens:
    - {id: 0, number: 49, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2-9, as: u8, name: "mqtt.len"}
    - {id: 2, length: 3, as: u16be, name: "mqtt.topic_len"}
    - id: 3  # "home/kitchen/temperature"
      name: "mqtt.topic"
      group:
      - {id: 4, string: "home"}
      - {id: 5, delimiter: "/"}
      - {id: 6, string: "kitchen"}
      - {id: 7, delimiter: "/"}
      - {id: 8, string: "temperature"}
    - id: 9  # "21.5"
      name: "mqtt.msg"
      group:
      - {id: 10, number: 21}
      - {id: 11, delimiter: "."}
      - {id: 12, number: 5}

  - from: client  # leg 6: "\xe0\x00"
    frame: 26
    tokens:
    - {id: 0, number: 224, as: u8, name: "mqtt.hdrflags"}
    - {id: 1, length: 2, as: u8, name: "mqtt.len"}
    - {id: 2, blob: ""}
