package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file reads krb5.conf. gokrb5's reader knows no includes, and refuses lines
// that common systems ship with.

const maxIncludeDepth = 8

// settings is what this package takes from krb5.conf.
type settings struct {
	defaultRealm, defaultCache string
	skew                       time.Duration
	useDNS                     bool
	values                     profile
}

// profile holds values by their path, such as "realms EXAMPLE.COM kdc", in the order read.
type profile map[string][]string

func (p profile) first(path string) string {
	if len(p[path]) == 0 {
		return ""
	}
	return p[path][0]
}

func loadSettings() (settings, error) {
	p, listed := make(profile), os.Getenv("KRB5_CONFIG")
	missing := 0
	paths := filepath.SplitList(cmp.Or(listed, "/etc/krb5.conf"))
	for _, path := range paths {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			missing++
		} else if err := p.include(path, 0); err != nil {
			return settings{}, err
		}
	}
	if listed != "" && missing == len(paths) {
		return settings{}, fmt.Errorf("KRB5_CONFIG is %s, and there is no such file", listed)
	}
	return p.settings()
}

func (p profile) settings() (settings, error) {
	skew := cmp.Or(p.first("libdefaults clockskew"), "300")
	if _, err := strconv.Atoi(skew); err == nil {
		skew += "s"
	}
	limit, err := time.ParseDuration(strings.ReplaceAll(skew, " ", ""))
	if err != nil {
		return settings{}, fmt.Errorf("clockskew in krb5.conf is %q; give it in seconds", skew)
	}
	return settings{
		defaultRealm: p.first("libdefaults default_realm"),
		defaultCache: p.first("libdefaults default_ccache_name"),
		skew:         limit,
		useDNS:       !slices.Contains([]string{"false", "no", "n", "off", "nil", "0"}, strings.ToLower(p.first("libdefaults dns_lookup_kdc"))),
		values:       p,
	}, nil
}

// realmOf looks for the host, and then for each domain that holds it.
func (s settings) realmOf(host, otherwise string) string {
	for name := strings.ToLower(host); name != ""; {
		if realm := s.values.first("domain_realm " + name); realm != "" {
			return realm
		}
		dot := strings.Index(name, ".")
		if dot < 0 {
			break
		}
		name = name[max(dot, 1):]
	}
	return otherwise
}

func (p profile) include(path string, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s includes itself", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return p.parse(string(text), func(directive, path string) error {
		if directive == "include" {
			return p.include(path, depth+1)
		}
		return p.includeDir(path, depth+1)
	})
}

// included matches the names that MIT Kerberos reads in a folder, which leaves out backups.
var included = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

func (p profile) includeDir(dir string, depth int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() || !included.MatchString(entry.Name()) {
			continue
		}
		if err := p.include(filepath.Join(dir, entry.Name()), depth); err != nil {
			return err
		}
	}
	return nil
}

// parse passes over lines that it does not know, which are other programs' to judge.
func (p profile) parse(text string, include func(directive, path string) error) error {
	const deepest = 8
	var open []string // the section, and the blocks within it
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimSpace(line)
		name, value, assigns := strings.Cut(line, "=")
		name, value = strings.Trim(name, " \t*\""), strings.Trim(value, " \t\"")
		words := strings.Fields(line)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case len(words) > 1 && (words[0] == "include" || words[0] == "includedir"):
			if err := include(words[0], strings.TrimSpace(line[len(words[0]):])); err != nil {
				return err
			}
		case line[0] == '[':
			section, _, _ := strings.Cut(line[1:], "]")
			open = []string{section}
		case line[0] == '}' && len(open) > 1:
			open = open[:len(open)-1]
		case assigns && (value == "" || value[0] == '{'):
			open = append(open, name)
		case assigns && len(open) <= deepest:
			path := strings.Join(open, " ") + " " + name
			value, _, _ = strings.Cut(value, " #")
			p[path] = append(p[path], strings.TrimSpace(value))
		}
	}
	return nil
}
