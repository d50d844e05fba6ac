package conn

import "github.com/stagecoach/stagecoach/actor"

// Aged returns a client like the unused c, whose latest request had the id last.
func Aged(parent actor.Parent, c *Client, last uint64) (_ *Client, err error) {
	aged := *c
	a := newAgent(&aged)
	a.lastID = last
	aged.ref, err = actor.Loop(parent, actor.Spec{Name: "aged#", Children: actor.Policy{Strategy: actor.Dynamic}}, a.start)
	aged.Handle = aged.ref.Handle
	return &aged, err
}
