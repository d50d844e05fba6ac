package mechanism

import (
	"cmp"
	"errors"
	"strings"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

const maxDirectives = 32

// The token is not quoted, since a response lets its reader guess at the password.
var errDirectives = errors.New("the peer's token is not one of DIGEST-MD5")

// directives is a token of DIGEST-MD5, such as: realm="default",charset=utf-8
type directives map[string]string

func parseDirectives(token []byte) (directives, error) {
	d, rest := make(directives), string(token)
	for range maxDirectives {
		rest = strings.TrimLeft(rest, ", \t\r\n")
		if rest == "" {
			return d, nil
		}
		name, after, found := strings.Cut(rest, "=")
		value, after, whole := cutValue(strings.TrimSpace(after))
		name = strings.ToLower(strings.TrimSpace(name))
		_, repeated := d[name]
		if !found || !whole || repeated {
			break
		}
		d[name], rest = value, after
	}
	return nil, errDirectives
}

// cutValue takes a word or a quoted string off the start of s.
func cutValue(s string) (value, rest string, whole bool) {
	if !strings.HasPrefix(s, `"`) {
		value, rest, _ = strings.Cut(s, ",")
		return strings.TrimSpace(value), rest, true
	}
	var unquoted []byte
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return string(unquoted), s[i+1:], true
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		unquoted = append(unquoted, s[i])
	}
	return "", "", false
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quote(s string) string { return `"` + escapes.Replace(s) + `"` }

func listOf(value string) []string { return strings.Fields(strings.ReplaceAll(value, ",", " ")) }

// levelsOf reads the directive qop. It passes over names that it does not know.
func levelsOf(qop string) (set sasl.Protection) {
	for _, name := range listOf(cmp.Or(qop, "auth")) {
		var level sasl.Protection
		if level.Set(name) == nil {
			set |= level
		}
	}
	return set
}
