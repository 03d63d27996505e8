version: 1
inputs: session.yaml
command: ./server {port}
time: 30
engines:
- guided
- radamsa
- {engine: afl++, harness: ./harness-afl}
- {engine: libfuzzer, harness: ./harness-libfuzzer}
