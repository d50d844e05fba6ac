// Package conntest helps to test servers and clients without sockets. It works on
// real time, and best inside a testing/synctest bubble, where waiting is free.
//
// [Remote] is the short way: it puts a real client, wire and server in front of
// services. A [Network] is for tests that set those up themselves, or that break
// connections with [Network.Cut] and [Network.Silence].
//
//	synctest.Test(t, func(t *testing.T) {
//		sys := actortest.NewSystem(t)
//		// ...
//		got, err := echo.Call(t.Context(), conntest.Remote(t, sys, service), sent)
//		// ...
//	})
//
// # Files
//
//	remote.go   Remote
//	network.go  addresses, listeners and faults
//	socket.go   one connection's buffers and deadlines
package conntest
