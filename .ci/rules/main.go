// Rules checks the module in the current directory against the channels-only
// rules and the direction of imports. It prints each breach and fails if there is one.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

const module = "github.com/stagecoach/stagecoach"

var (
	// layers lists the five packages and the root's internal ones, lowest first.
	// Each may import only those before it, less what narrower says.
	layers = []string{
		"internal/chans",
		"internal/histogram",
		"internal/units",
		"internal/syntax",
		"internal/fieldtag",
		"actor",
		"codec",
		"internal/loop",
		"internal/transport",
		"internal/gate",
		"dispatch",
		"internal/bridge",
		"internal/retry",
		"conn",
		"internal/porttest",
		"registry",
		"internal/pgtest",
	}
	// narrower lists all that a layer may import, beside internal/chans.
	narrower = map[string][]string{
		"codec":              {"internal/syntax", "internal/fieldtag"},
		"internal/fieldtag":  {"internal/syntax"},
		"internal/syntax":    {},
		"internal/loop":      {"actor"},
		"internal/transport": {"codec"},
	}
	// optional lists the internal packages that only opt-in subpackages use. They may have their own dependencies.
	optional = []string{
		"conn/internal/javarpc",
		"internal/pgtest",
		"conn/internal/mechanism",
		"conn/internal/wiretest",
		"internal/jsonbody",
	}
	banned       = []string{"sync", "unsafe", "golang.org/x/sync"}
	dependencies = []string{"github.com/rs/zerolog", "github.com/fxamacker/cbor/v2"}
	programs     = []string{"examples", "cmd"}
)

func main() {
	breaches, err := check(os.DirFS("."))
	if err != nil {
		breaches = append(breaches, err.Error())
	}
	for _, breach := range breaches {
		fmt.Fprintln(os.Stderr, breach)
	}
	if len(breaches) > 0 {
		os.Exit(1)
	}
}

// check reads every Go file outside tests and bench/, whatever its build tags.
func check(root fs.FS) (breaches []string, err error) {
	positions := token.NewFileSet()
	err = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "bench" || name == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(positions, name, text, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		checkFile(path.Dir(name), file, func(at ast.Node, problem string) {
			breaches = append(breaches, fmt.Sprintf("%v: %s", positions.Position(at.Pos()), problem))
		})
		return nil
	})
	return breaches, err
}

func checkFile(dir string, file *ast.File, report func(ast.Node, string)) {
	if within(dir, "internal") && layerOf(dir) == "" {
		report(file.Name, "an internal package with no place among the imports: add it to layers in .ci/rules")
	}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
		if problem := importProblem(dir, imported); problem != "" {
			report(spec, "imports "+imported+": "+problem)
		}
	}
	for _, decl := range file.Decls {
		if vars, ok := decl.(*ast.GenDecl); ok && vars.Tok == token.VAR && holdsChannel(vars) {
			report(vars, "package-level channel: it breaks testing/synctest")
		}
	}
	if within(dir, "actor") || within(dir, programs...) {
		return
	}
	for node := range ast.Preorder(file) {
		if _, ok := node.(*ast.GoStmt); ok {
			report(node, "go statement outside actor/: spawn an actor")
		}
	}
}

func importProblem(dir, imported string) string {
	if within(imported, banned...) {
		return "use channels and an owning actor"
	}
	local, isLocal := strings.CutPrefix(imported, module+"/")
	switch {
	case layerOf(dir) == "":
	case isLocal && !mayImport(layerOf(dir), layerOf(local)):
		return "imports run registry → conn → dispatch → {codec, actor}; see layers in .ci/rules"
	case !isCore(dir):
	case isLocal && !isCore(local):
		return "the five packages cannot need an optional subpackage"
	case !isLocal && strings.Contains(top(imported), ".") && !within(imported, dependencies...):
		return "the five packages need only the standard library, zerolog and cbor"
	}
	return ""
}

// layerOf returns the layer that holds dir, or "" for a program or a tool.
func layerOf(dir string) string {
	if dir == "internal/jsonbody" { // it reads conn/inspect, and serves both conn/web and the command line
		return "conn"
	}
	if dir == "dispatch/otel" { // it sees calls as those that carry them do
		return "internal/bridge"
	}
	for _, layer := range layers {
		if within(dir, layer) {
			return layer
		}
	}
	return ""
}

func mayImport(from, to string) bool {
	if to == from || to == "internal/chans" {
		return true
	}
	allowed, narrowed := narrower[from]
	if !narrowed {
		allowed = layers[:slices.Index(layers, from)]
	}
	return slices.Contains(allowed, to)
}

// isCore tells the five packages and their helpers from the subpackages that a user opts into.
// Every server offers conn/inspect, so that is held to the same rules.
func isCore(dir string) bool {
	if within(dir, optional...) {
		return false
	}
	return dir == top(dir) || dir == "conn/inspect" || within(dir, "internal", top(dir)+"/internal")
}

// holdsChannel looks for a channel type spelled out in a declaration of variables.
func holdsChannel(vars *ast.GenDecl) (found bool) {
	ast.Inspect(vars, func(node ast.Node) bool {
		switch node.(type) {
		case *ast.FuncLit, *ast.FuncType:
			return false // a function's channels are its own
		case *ast.ChanType:
			found = true
		}
		return true
	})
	return found
}

func top(name string) string {
	first, _, _ := strings.Cut(name, "/")
	return first
}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool {
		return name == root || strings.HasPrefix(name, root+"/")
	})
}
