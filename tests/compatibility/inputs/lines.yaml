# What witness.c says in lines. The live ticket is another.
version: 1
sessions:
- transport: tcp
  legs:
  - {from: server, tokens: [{number: 220}, {delimiter: " "}, {string: witness}, {delimiter: "\r\n"}]}
  - from: client
    tokens: [{string: USER}, {delimiter: " "}, {string: alice, name: user, dictionary: [root]}, {delimiter: "\r\n"}]
  - from: server
    tokens: [{number: 200}, {delimiter: " "}, {string: ticket}, {delimiter: "="}, {id: 9, string: 6ca5},
      {delimiter: "\r\n"}]
  - from: client
    tokens: [{string: READ}, {delimiter: " "}, {echo: leg 3 token 9, text: 6ca5}, {delimiter: " "},
      {group: [{delimiter: /}, {string: pub}, {delimiter: /}, {string: notes.txt, weight: 2}]}, {delimiter: " "},
      {number: 10}, {delimiter: "\r\n"}]
  - from: server
    tokens: [{number: 200}, {delimiter: " "}, {string: ticket}, {delimiter: "="}, {string: 6ca5}, {delimiter: "\r\n"}]
