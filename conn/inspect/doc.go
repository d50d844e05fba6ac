// Package inspect looks inside a running system.
//
// [Take] returns a [Snapshot] of the system's actors, services, servers and clients.
// Every server offers that same snapshot through the method [Look], its health
// through [Check], and the [Signature] of each of its methods through [Describe].
// The subpackage page draws the snapshot in a browser.
//
// # Files
//
//	service.go              the built-in methods, and the service that answers them
//	snapshot.go cluster.go  what a snapshot holds
//	take.go prune.go        gathering one, and cutting a large tree down to size
//	problems.go             the verdict on a snapshot
//	paths.go                reading and matching the paths of actors
//	signature.go types.go   reflection: methods, and the shapes of their messages
package inspect
