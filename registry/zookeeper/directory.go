package zookeeper

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// directory remembers one name's nodes, so that each is read only once.
type directory struct {
	*session
	client    *client
	name      string
	nodes     map[string]string // the address in each; empty if it has none
	addresses map[string]bool
}

// watch returns the providers' nodes, and a channel that tells of the next change.
func (d *directory) watch(ctx context.Context) (nodes []string, changed <-chan zk.Event, err error) {
	dir := d.dir(d.name)
	err = d.retry(ctx, func() (err error) {
		for exists := true; exists && err == nil; {
			nodes, _, changed, err = d.conn.ChildrenW(dir)
			if !errors.Is(err, zk.ErrNoNode) {
				break
			}
			exists, _, changed, err = d.conn.ExistsW(dir)
		}
		return err
	})
	return ofKind(nodes, providerKind), changed, err
}

func (d *directory) update(ctx context.Context, nodes []string) (change registry.Change, err error) {
	var unread []string
	for _, node := range nodes {
		if _, ok := d.nodes[node]; !ok {
			unread = append(unread, node)
		}
	}
	fresh, err := gather(ctx, d.client, d.session, unread, func(node string) (string, error) { return d.read(ctx, node) })
	if err != nil {
		return change, err
	}
	known, addresses := make(map[string]string, len(nodes)), make(map[string]bool, len(nodes))
	for _, node := range nodes {
		address := cmp.Or(d.nodes[node], fresh[node])
		known[node] = address
		if address != "" {
			addresses[address] = true
		}
	}
	change.Added, change.Removed = naming.Diff(d.addresses, addresses)
	d.nodes, d.addresses = known, addresses
	return change, nil
}

// read returns a provider's address. One node that is gone, unreadable or
// malformed has none, and does not hide the others.
func (d *directory) read(ctx context.Context, node string) (string, error) {
	var data []byte
	node = d.dir(d.name) + "/" + node
	err := d.retry(ctx, func() (err error) {
		data, _, err = d.conn.Get(node)
		return err
	})
	if errors.Is(err, zk.ErrNoAuth) || unnamedCode(err) == codeReplyTooLarge {
		d.log.Warn().Err(err).Str("node", node).Msg("ignoring a node that is hidden or too large")
		return "", nil
	}
	if err != nil {
		return "", ignore(err, zk.ErrNoNode)
	}
	u, malformed := naming.Parse(string(data), registry.DefaultPort)
	if malformed != nil || u.Scheme != naming.Scheme || len(u.Hosts) != 1 || naming.CheckBinding(d.name, u.Hosts[0]) != nil {
		d.log.Warn().Str("node", node).Msg("ignoring a node that gives no URL of the form stagecoach://host:port/name")
		return "", nil
	}
	return u.Hosts[0], nil
}
