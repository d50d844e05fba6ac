package shape

import (
	"fmt"
	"runtime/debug"
	"strings"
)

// A refusal says why a type cannot be carried. It gathers its path and its owner on
// the way out of the type. Its methods pass a nil refusal on.
type refusal struct {
	path, problem, fix string
	// foreign is the package that has the fault, if the program's author cannot edit it.
	foreign string
	// settled is set once the way out has reached a type that the author can edit.
	settled bool
}

func refuse(problem, fix string) *refusal { return &refusal{problem: problem, fix: fix} }

func (r *refusal) under(step string) *refusal {
	if r != nil {
		r.path = step + r.path
	}
	return r
}

// declaredIn notes that the fault lies within a declaration of pkg. That is empty for a
// type without a name.
func (r *refusal) declaredIn(pkg string) *refusal {
	switch {
	case r == nil || r.settled || pkg == "":
	case inMainModule(pkg):
		r.settled = true
	default:
		r.foreign = pkg
	}
	return r
}

func (r *refusal) String() string {
	fix := r.fix
	if r.foreign != "" {
		fix = fmt.Sprintf("that is up to package %s, so send a type of your own in its place, or wrap it in one that has marshal methods", r.foreign)
	}
	return fmt.Sprintf("%s: %s; %s", r.path, r.problem, fix)
}

func inMainModule(pkg string) bool {
	build, ok := debug.ReadBuildInfo()
	if !ok || pkg == "main" || strings.HasPrefix(pkg, "command-line-arguments") {
		return true
	}
	pkg = strings.TrimSuffix(pkg, "_test")
	return pkg == build.Main.Path || strings.HasPrefix(pkg, build.Main.Path+"/")
}
