version: 1
inputs: sessions/ledger.yaml
command: ./ledger {port}
seed: 1
time: 3
rate: 150
engines: [guided, library]
