package marshal

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
)

var errTwice = errors.New("the key appears twice")

// A pathError says where in a value a fault lies. It gathers its path on the way out.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return fmt.Sprintf("at %s: %v", e.path, e.err) }
func (e *pathError) Unwrap() error { return e.err }

// at puts a step in front of the path of err. A long path keeps only its end.
func at(err error, step string) error {
	const longest, cut = 200, "…"
	inner, ok := err.(*pathError) //nolint:errorlint // One that a marshal method has wrapped is about another body.
	switch {
	case !ok:
		return &pathError{step, err}
	case len(inner.path) < longest:
		return &pathError{step + inner.path, inner.err}
	case !strings.HasPrefix(inner.path, cut):
		return &pathError{cut + inner.path, inner.err}
	}
	return inner
}

func atField(err error, f *shape.Field) error { return at(err, "."+f.Name) }
func atIndex(err error, i int) error          { return at(err, fmt.Sprintf("[%d]", i)) }

func atKey(err error, key reflect.Value) error {
	return at(err, fmt.Sprintf("[%.40q]", fmt.Sprint(key)))
}
