// Package conn carries calls over TCP and Unix sockets.
//
// [Listen] offers services on an address, and [Dial] returns a [Client], which is
// a dispatch.Target. One connection carries all of a client's calls and streams,
// with replies in any order.
//
// Every part is an actor:
//
//	server ADDR
//	├── catalog         owns the set of services, which Add and Remove change
//	├── budget          shares the server's bytes among callers and services
//	├── culler          asks idle connections to close
//	├── archive         remembers closed connections, for clients that return
//	├── connections
//	│   └── connection  owns the socket, its calls in flight and their bytes
//	│       ├── reader     the handshake, then bytes to frames
//	│       └── responder  frames to bytes
//	├── listener
//	└── gateway         admits the requests of package web; it starts with the first
//	client ADDR         owns the calls, the windows and the redials
//	├── culler
//	└── connection      disposable: the same reader and responder
//
// This package is their public face. The actors are in conn/internal: server, client,
// and socket for what the two share. docs/architecture.md follows a call through them.
package conn
