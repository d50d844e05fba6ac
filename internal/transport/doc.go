// Package transport has what passes between a service and a connection.
//
// A server's connection has a [Session], which turns each frame into a [Request].
// The service completes the request and gives it back through the connection's
// [Sink]. A stream has a [StreamEnd] on each side, and a [Table] says which method
// a frame is for.
//
// This package lies below package dispatch. Package bridge, above it, has the
// parts that need its types.
package transport

// Dispatch holds the unexported functions of package dispatch that package bridge
// passes on. The first sets it as it is loaded, and only the second reads it.
var Dispatch any
