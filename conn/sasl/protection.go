package sasl

import (
	"fmt"
	"strings"
)

// Protection is a set of levels of protection, which SASL calls QOP. Join them with |.
type Protection uint8

// The levels have the names of hadoop.rpc.protection, and the bits of RFC 4752.
const (
	Authentication Protection = 1 << iota // auth: only the handshake is protected
	Integrity                             // auth-int: every byte is signed
	Privacy                               // auth-conf: every byte is signed and encrypted
)

var levels = []struct {
	level       Protection
	qop, hadoop string
}{{Privacy, "auth-conf", "privacy"}, {Integrity, "auth-int", "integrity"}, {Authentication, "auth", "authentication"}}

// String returns SASL's names of the levels, strongest first, such as "auth-conf,auth".
func (p Protection) String() string {
	var names []string
	for _, l := range levels {
		if p&l.level != 0 {
			names = append(names, l.qop)
		}
	}
	return strings.Join(names, ",")
}

// Set reads a list with commas, of SASL's names or Hadoop's. It implements flag.Value.
func (p *Protection) Set(list string) error {
	var set Protection
	for name := range strings.SplitSeq(list, ",") {
		level := levelOf(strings.ToLower(strings.TrimSpace(name)))
		if level == 0 {
			return fmt.Errorf("%q is no protection; use auth, auth-int or auth-conf", name)
		}
		set |= level
	}
	*p = set
	return nil
}

func levelOf(name string) Protection {
	for _, l := range levels {
		if name == l.qop || name == l.hadoop {
			return l.level
		}
	}
	return 0
}
