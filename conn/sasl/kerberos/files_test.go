package kerberos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
)

const typicalSettings = "\ufeff" + `# as distributions ship it
[libdefaults]
    dns_canonicalize_hostname = fallback
    default_realm = EXAMPLE.COM
    default_ccache_name = KEYRING:persistent:%{uid}
    clockskew = 120
[realms]
 EXAMPLE.COM = {
     kdc = one.example.com # the primary
     auth_to_local_names = {
         kdc = not-an-address
     }
     kdc = [::1]:750` + "\r" + `
 }
 SECOND.ORG =
 {
     kdc = 10.0.0.1
 }
[domain_realm]
 .example.com = EXAMPLE.COM
 special.example.com = SECOND.ORG
`

func TestSettingsAreReadAsPeopleWriteThem(t *testing.T) {
	dir := filepath.Dir(writeFile(t, "site.conf", []byte(typicalSettings)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "old.conf.bak"), []byte("[libdefaults]\ndefault_realm = OLD"), 0o600))
	t.Setenv("KRB5_CONFIG", filepath.Join(dir, "absent")+string(os.PathListSeparator)+writeFile(t, "krb5.conf", []byte("includedir "+dir)))
	t.Setenv("KRB5CCNAME", "")
	s, err := loadSettings()
	require.NoError(t, err)
	assert.Equal(t, "EXAMPLE.COM", s.defaultRealm)
	assert.Equal(t, 2*time.Minute, s.skew)
	for realm, want := range map[string][]string{"EXAMPLE.COM": {"one.example.com:88", "[::1]:750"}, "SECOND.ORG": {"10.0.0.1:88"}} {
		s.useDNS = false
		got, err := s.kdcs(t.Context(), realm)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for host, want := range map[string]string{"a.b.Example.com": "EXAMPLE.COM", "special.example.com": "SECOND.ORG", "other.net": "OWN", "": "OWN"} {
		assert.Equal(t, want, s.realmOf(host, "OWN"), host)
	}
	_, err = cachePath(s)
	assert.Regexp(t, `KEYRING:persistent:-?\d+ is not a file; set KRB5CCNAME=FILE:`, err)

	t.Setenv("KRB5_CONFIG", filepath.Join(dir, "absent"))
	_, err = loadSettings()
	assert.ErrorContains(t, err, "no such file")
}

func TestANameIsCompletedFromTheKeytab(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	own := "nn/" + strings.ToLower(host) + ".example.com"
	_, data := newKeytab(t, "HTTP/web", "nn/"+strings.ToLower(host)+"2.example.com", own)
	path := writeFile(t, "keytab", data)
	for name, want := range map[string]string{"": "HTTP/web", "nn/_HOST": own, "nn/_HOST@TEST": own, own: own} {
		got, err := findInKeytab(path, name, "")
		require.NoError(t, err)
		assert.Equal(t, principal{want, "TEST"}, got)
	}
	_, err = findInKeytab(path, "nn/_HOST@OTHER", "")
	assert.ErrorContains(t, err, "it has [HTTP/web@TEST")
}

func TestNoTwoPrincipalsReadAlike(t *testing.T) {
	assert.NotEqual(t, principalOf([]string{"nn", "host"}, "TEST"), principalOf([]string{"nn/host"}, "TEST"))
	components := []string{`a@b/c\`, "d"}
	assert.Equal(t, components, parsePrincipal(principalOf(components, "TEST").String()).encoded().NameString)
}

func TestDamagedFilesAreRefusedWithoutShowingKeys(t *testing.T) {
	t.Setenv("KRB5_CONFIG", writeFile(t, "krb5.conf", nil))
	table, data := newKeytab(t, "alice", "bob")
	path := writeFile(t, "keytab", data[:len(data)-9])
	_, err := FromKeytab(actortest.NewSystem(t), "alice", path)
	assert.EqualError(t, err, "kerberos: "+path+" is not a keytab, or is damaged")

	l, err := FromKeytab(actortest.NewSystem(t), "alice", writeFile(t, "keytab", data))
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%+v", *l), strings.Trim(fmt.Sprintf("%d", table.Entries[0].Key.KeyValue), "[]"))

	for want, cache := range map[string]string{"is damaged": writeFile(t, "cache", []byte{5, 4, 0}), "run kinit": path + ".absent"} {
		t.Setenv("KRB5CCNAME", cache)
		_, err = FromCache(actortest.NewSystem(t))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(typicalSettings, "a.example.com")
	f.Fuzz(func(t *testing.T, text, name string) {
		p := make(profile)
		require.NoError(t, p.parse(text, func(_, _ string) error { return nil }))
		if s, err := p.settings(); err == nil {
			require.NotEmpty(t, s.realmOf(name, "OWN"))
		}
		require.NotEmpty(t, parsePrincipal(name).encoded().NameString)
	})
}
