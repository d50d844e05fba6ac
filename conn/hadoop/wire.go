// Package hadoop is Hadoop's IPC, version 9, as a conn.Wire: an unchanged Java
// client can call a service, and a Go program can call a NameNode.
//
// A protocol's codec picks the engine: protobuf.Codec or writable.Codec. A Java
// exception is an error of the dispatch.Kind that its class names.
package hadoop

import (
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/sasl"
)

// These headers are Hadoop's caller context, for dispatch.WithHeader and Info.Headers.
const (
	CallerContext   = "hadoop-caller-context"
	CallerSignature = "hadoop-caller-signature"
)

const (
	magic   = "hrpc"
	version = 9
	idSize  = 16 // of a client id
)

// Wire is the format. The zero value works for both sides, with SIMPLE authentication.
type Wire struct {
	// Security turns on Kerberos or delegation tokens.
	Security sasl.Config
	// User is the name that a client claims with SIMPLE; by default, that of the
	// process's user. A server finds it in Peer.Claim, and has no proof of it. With
	// Kerberos it is a user to act for, which the server must allow.
	User string
	// Protocol is the one that a client names when it connects. Calls can go to any,
	// but a server checks its access lists against this one, and VersionedProtocol
	// is about this one.
	Protocol string
	// Interfaces gives a server the Java interface of each protocol whose name is not
	// that of its interface. The meta protocol asks by interface.
	Interfaces map[string]string
}

func (w Wire) security() javarpc.Security { return javarpc.Security(w.Security) }

// Check implements conn.Wire.
func (w Wire) Check() error { return w.security().Check() }

// Confidential implements conn.Wire.
func (w Wire) Confidential() bool { return w.security().Confidential() }

// AdmitsAnonymous implements conn.Wire.
func (w Wire) AdmitsAnonymous() bool { return w.security().AdmitsSimple() }

// Matches implements conn.Wire.
func (Wire) Matches(first []byte) bool { return string(first) == magic }
