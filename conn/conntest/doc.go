// Package conntest helps to test servers and clients without sockets. It works on
// real time, and best inside a testing/synctest bubble, where waiting is free.
//
// [Remote] is the short way: it puts a real client, wire and server in front of
// services. A [Network] is for tests that set those up themselves, or that break
// connections with [Network.Cut] and [Network.Silence].
//
//	func TestHello(t *testing.T) {
//		synctest.Test(t, func(t *testing.T) {
//			sys := actortest.NewSystem(t)
//			peer := conntest.Remote(t, sys, startHello(sys))
//			greeting, err := SayHello.Call(t.Context(), peer, "Jack")
//			// ...
//		})
//	}
//
// # Files
//
//	remote.go   Remote
//	network.go  addresses, listeners and faults
//	socket.go   one connection's buffers and deadlines
package conntest
