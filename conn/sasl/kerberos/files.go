package kerberos

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
)

// key is an entry of a keytab.
type key struct {
	types.EncryptionKey
	owner   principal
	version int
}

func readKeytab(path string) (keys []key, err error) {
	data, err := os.ReadFile(strings.TrimPrefix(path, "FILE:"))
	if err != nil {
		return nil, fmt.Errorf("reading the keytab: %w", err)
	}
	defer contain(&err, "the keytab "+path)
	var table keytab.Keytab
	if table.Unmarshal(data) != nil { // that error can quote the file, keys and all
		return nil, fmt.Errorf("%s is not a keytab, or is damaged", path)
	}
	for _, e := range table.Entries {
		keys = append(keys, key{e.Key, principalOf(e.Principal.Components, e.Principal.Realm), int(e.KVNO)})
	}
	return keys, nil
}

// keys returns the login's own, newest first.
func (l *Login) keys() ([]key, error) {
	if l.keytab == "" {
		return nil, fmt.Errorf("%v has no key; a server needs kerberos.FromKeytab", l.name)
	}
	keys, err := readKeytab(l.keytab)
	keys = slices.DeleteFunc(keys, func(k key) bool { return k.owner != l.name })
	slices.SortStableFunc(keys, func(a, b key) int { return b.version - a.version })
	return keys, err
}

// findInKeytab completes a name from the principals that a keytab holds.
func findInKeytab(path, name, defaultRealm string) (principal, error) {
	keys, err := readKeytab(path)
	if err != nil {
		return principal{}, err
	}
	host, _ := os.Hostname() // without one, _HOST matches nothing
	wanted := parsePrincipal(name)
	var held, matching []principal
	for _, k := range keys {
		if !slices.Contains(held, k.owner) {
			held = append(held, k.owner)
		}
		if name == "" || matches(wanted, k.owner, strings.ToLower(host)) {
			matching = append(matching, k.owner)
		}
	}
	if len(matching) == 0 {
		return principal{}, fmt.Errorf("the keytab %s has no key for %s; it has %v", path, strings.ReplaceAll(name, "_HOST", host), held)
	}
	i := slices.IndexFunc(matching, func(p principal) bool { return p.realm == defaultRealm })
	return matching[max(i, 0)], nil
}

// matches lets _HOST stand for this machine's name, with or without its domain.
func matches(wanted, held principal, host string) bool {
	if wanted.realm != "" && wanted.realm != held.realm {
		return false
	}
	if service, ok := strings.CutSuffix(wanted.name, "/_HOST"); ok {
		return strings.HasPrefix(held.name+".", service+"/"+host+".")
	}
	return wanted.name == held.name
}

func cachePath(s settings) (string, error) {
	uid := strconv.Itoa(os.Getuid())
	expand := strings.NewReplacer("%{uid}", uid, "%{USERID}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{TEMP}", os.TempDir())
	name := cmp.Or(os.Getenv("KRB5CCNAME"), expand.Replace(s.defaultCache), "/tmp/krb5cc_"+uid)
	kind, path, typed := strings.Cut(name, ":")
	switch {
	case !typed || len(kind) == 1: // a drive of Windows
		return name, nil
	case kind == "FILE":
		return path, nil
	}
	return "", fmt.Errorf("the ticket cache %s is not a file; set KRB5CCNAME=FILE:/tmp/krb5cc_%s and run kinit again", name, uid)
}

// readCache returns the owner of kinit's cache, and its ticket-granting ticket.
func readCache(path string) (owner principal, t ticket, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return owner, t, fmt.Errorf("there is no ticket; run kinit: %w", err)
	}
	defer contain(&err, "the ticket cache "+path)
	var cache credentials.CCache
	if err := cache.Unmarshal(slices.Clip(data)); err != nil {
		return owner, t, fmt.Errorf("%s is not a ticket cache; run kinit", path)
	}
	owner = principalOf(cache.GetClientPrincipalName().NameString, cache.GetClientRealm())
	for _, c := range slices.Backward(cache.Credentials) {
		if principalOf(c.Server.PrincipalName.NameString, c.Server.Realm) == granting(owner.realm, owner.realm) {
			t = ticket{key: c.Key, start: latest(c.StartTime, c.AuthTime), end: c.EndTime, renewUntil: c.RenewTill}
			return owner, t, t.sealed.Unmarshal(c.Ticket)
		}
	}
	return owner, t, fmt.Errorf("the ticket cache %s has no ticket-granting ticket; run kinit", path)
}
