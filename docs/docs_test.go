// Package docs_test keeps the manual true: its samples compile and its links lead somewhere.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	root = os.DirFS("..")

	fence       = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

	commentBlock = regexp.MustCompile(`(?m)(^//\t.*\n)+`)
	goCall       = regexp.MustCompile(`\w\.[A-Z]\w*\(`) // tells a sample from a table or a shell command
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(root, name)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func pages(t *testing.T) []string {
	names, err := fs.Glob(root, "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	return append(names, "README.md")
}

// squeeze drops blank lines, indentation and alignment, and puts a newline around each line.
func squeeze(code string) string {
	var out strings.Builder
	out.WriteString("\n")
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			out.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return out.String()
}

// excerpts reports whether source has the lines of sample, in which a line "// ..." stands
// for any others. Both are squeezed.
func excerpts(sample, source string) bool {
	for part := range strings.SplitSeq(sample, "// ...\n") {
		part = squeeze(part)
		at := strings.Index(source, part)
		if at < 0 {
			return false
		}
		source = source[at+len(part)-1:]
	}
	return true
}

func TestAnExcerptHasWholeLinesInOrder(t *testing.T) {
	source := squeeze("a := 1\n\tb  := 2\n\nc := 3\n")
	for sample, want := range map[string]bool{
		"a := 1\nb := 2":         true,
		"a := 1\n// ...\nc := 3": true,
		"a := 1\nc := 3":         false,
		"c := 3\n// ...\na := 1": false,
		"b :=":                   false,
	} {
		assert.Equal(t, want, excerpts(squeeze(sample), source), sample)
	}
}

// goFiles returns the text of each Go file, by its name.
func goFiles(t *testing.T) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) == ".go":
			files[name] = read(t, name)
		}
		return nil
	}))
	return files
}

func TestEveryGoSampleIsAnExcerptOfCompiledCode(t *testing.T) {
	files := goFiles(t)
	var sources []string
	for _, text := range files {
		sources = append(sources, squeeze(text))
	}
	inPages, inComments := 0, 0
	verify := func(where, sample string) {
		if !slices.ContainsFunc(sources, func(source string) bool { return excerpts(squeeze(sample), source) }) {
			t.Errorf("%s: no Go file has this sample; copy it from an Example function:\n%s", where, sample)
		}
	}
	for _, page := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(read(t, page), -1) {
			if block[1] == "go" {
				inPages++
				verify(page, block[2])
			}
		}
	}
	for name, text := range files {
		for _, block := range commentBlock.FindAllString(text, -1) {
			if goCall.MatchString(block) {
				inComments++
				verify(name, strings.ReplaceAll(block, "//\t", ""))
			}
		}
	}
	assert.NotZero(t, inPages)
	assert.NotZero(t, inComments)
}

func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

func anchors(t *testing.T, page string) (names []string) {
	for _, title := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, page := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(t, page), ""), -1) {
			if strings.Contains(found[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(found[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			_, err := fs.Stat(root, target)
			if assert.NoError(t, err, "%s links to %s", page, found[1]) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, found[1])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, "README.md")
	for _, page := range pages(t) {
		if page != "README.md" && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
