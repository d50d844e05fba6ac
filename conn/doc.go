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
package conn
