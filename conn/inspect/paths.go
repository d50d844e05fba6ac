package inspect

import (
	"net/url"
	"strings"
	"unicode"
)

// parentOf is right for the children of a service, whose names have no slash.
func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

// unnumbered drops the number that made a name unique: "/a/b#7" becomes "/a/b#".
func unnumbered(path string) string {
	if stem := strings.TrimRight(path, "0123456789"); strings.HasSuffix(stem, "#") {
		return stem
	}
	return path
}

// keyOf returns the key in the path of a keyed service's actor, or "".
func keyOf(path string) string {
	name, ok := strings.CutPrefix(unnumbered(path)[len(parentOf(path)):], "/key ")
	if !ok {
		return ""
	}
	key, _ := url.PathUnescape(strings.TrimSuffix(name, "#"))
	return key
}

// matcher returns the test that Query.Match describes. The page has the same rule
// in filter.js, for the data that it holds while paused.
func matcher(match string) func(path string) bool {
	words := strings.FieldsFunc(fold(match), func(r rune) bool { return r == '/' || unicode.IsSpace(r) })
	if len(words) == 0 {
		return func(string) bool { return true }
	}
	return func(path string) bool {
		rest := fold(path)
		for _, word := range words {
			_, after, found := strings.Cut(rest, word)
			if !found {
				return false
			}
			rest = after
		}
		return true
	}
}

// fold returns text in small letters, with the escapes of a key undone.
func fold(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	return strings.ToLower(text)
}
