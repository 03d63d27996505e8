// Panics behind three nested comparisons, and answers all else alike. usage: cellar PORT
package main

import (
	"net"
	"os"
)

//go:noinline
func configure(data []byte) {
	if len(data) > 3 && data[1] == 0xc3 {
		if data[2] == 0x5a {
			if data[3] == 0x9e {
				panic("deep")
			}
		}
	}
}

func converse(connection net.Conn) {
	defer connection.Close()
	data := make([]byte, 4096)
	for {
		size, err := connection.Read(data)
		if err != nil {
			return
		}
		configure(data[:size])
		connection.Write([]byte{2, 0})
	}
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	for {
		connection, _ := listener.Accept()
		go converse(connection)
	}
}
