package kerberos

import (
	"strings"

	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/types"
)

// principal is a name such as "nn/host", and a realm.
type principal struct{ name, realm string }

var escapes = strings.NewReplacer(`\`, `\\`, "/", `\/`, "@", `\@`)

// principalOf escapes as MIT Kerberos does, so that no two principals read alike.
func principalOf(components []string, realm string) principal {
	escaped := make([]string, len(components))
	for i, c := range components {
		escaped[i] = escapes.Replace(c)
	}
	return principal{strings.Join(escaped, "/"), escapes.Replace(realm)}
}

func parsePrincipal(s string) principal {
	at := strings.LastIndex(s, "@")
	if at < 0 || strings.HasSuffix(s[:at], `\`) {
		return principal{name: s}
	}
	return principal{s[:at], s[at+1:]}
}

// granting returns the service in the realm from that grants tickets for the realm to.
func granting(to, from string) principal { return principal{"krbtgt/" + to, from} }

func (p principal) String() string { return p.name + "@" + p.realm }

func (p principal) host() string {
	_, host, _ := strings.Cut(p.name, "/")
	return host
}

// encoded returns the name as messages carry it.
func (p principal) encoded() types.PrincipalName {
	var components []string
	var current []byte
	for i := 0; i < len(p.name); i++ {
		if p.name[i] == '/' {
			components, current = append(components, string(current)), nil
			continue
		}
		if p.name[i] == '\\' && i+1 < len(p.name) {
			i++
		}
		current = append(current, p.name[i])
	}
	return types.PrincipalName{NameType: nametype.KRB_NT_PRINCIPAL, NameString: append(components, string(current))}
}
