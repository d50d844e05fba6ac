// Package porttest gives tests a port for a server that cannot choose its own, or
// that must return to the same one.
package porttest

import (
	"errors"
	"net"
)

// Reserve returns a loopback address on which a server can listen.
//
// A port that is merely free may go to another test before the server has started.
// This one has a connection in TIME_WAIT. So for a minute Linux gives it to nobody who
// asks for any port, while a server that names it, with SO_REUSEADDR, still gets it.
func Reserve() (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	address = listener.Addr().String()
	client, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	accepted, err := listener.Accept()
	if err != nil {
		return "", errors.Join(err, client.Close())
	}
	return address, errors.Join(accepted.Close(), client.Close()) // the end that closes first stays
}
