version: 1
inputs: sessions/ledger.yaml
command: ./ledger {port}
seed: 1
time: 3
rate: 150
repeats: 2
experiments: [{name: blind, engines: library}, {name: bred, engines: guided}]
