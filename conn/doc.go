// Package conn carries calls over TCP and Unix sockets.
//
// [Listen] offers services on an address, and [Dial] returns a [Client], which is
// a dispatch.Target. One connection carries all of a client's calls and streams,
// with replies in any order.
//
// Every part is an actor:
//
//	server ADDR
//	├── culler          asks idle connections to close
//	├── connections
//	│   └── connection  owns the socket, its calls in flight and their bytes
//	│       ├── reader     the handshake, then bytes to frames
//	│       └── responder  frames to bytes
//	└── listener
//	client ADDR         owns the calls, the windows and the redials
//	├── culler
//	└── connection      disposable: the same reader and responder
//
// The actors that own a socket never wait for anything but their mailbox, so all
// others may wait for them and no cycle can form. A [Wire] supplies the format.
//
// # Files
//
// Both sides:
//
//	config.go wire.go native.go        settings and formats
//	link.go event.go                   a socket as its owner sees it; the owner's messages and loop
//	reader*.go inbuf.go                bytes to frames
//	responder.go buffers.go            frames to bytes
//	culler.go                          idle connections
//
// The server, in the order that a request meets them:
//
//	server.go listener.go              starting, and accepting sockets
//	accept.go vet.go                   the handshake, and the hooks that see each request
//	connection.go                      the actor for one socket
//	admission.go claim.go budget.go    which requests get memory
//	outbox.go upstream.go              on to the services; open streams
//	doze.go leave.go                   resting and closing
//	stats.go builtin.go                what it says about itself
//
// The client:
//
//	client.go retry.go                 what runs on the caller's goroutine
//	agent.go                           the actor that owns the requests in flight
//	route.go window.go throttle.go     what may go now
//	dial.go trunk.go sends.go          one connection, and what is pending on it
//	farewell.go                        closing
package conn
