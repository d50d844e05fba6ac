package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
)

// report answers for the cluster in a snapshot, also while the store is down.
func (s *membership) report(ctx context.Context) (inspect.Cluster, error) {
	return actor.Ask(ctx, s.ref, func(reply actor.Reply[inspect.Cluster]) func(*member) {
		return func(m *member) {
			report := m.counts()
			report.Path, report.Name, report.Shards = s.ref.Path(), s.host.name, shards
			report.DueReminders, report.ReminderDelay = m.reminders.backlog()
			if m.trouble != nil {
				report.Trouble = m.trouble.Error()
			}
			reply.Send(report)
		}
	})
}

// counts returns the node's last report, with the counts of earlier nodes added.
func (m *member) counts() inspect.Cluster {
	sum := m.status
	sum.Moves += m.earlier.Moves
	sum.Commits += m.earlier.Commits
	sum.FailedCommits += m.earlier.FailedCommits
	sum.CommitTime += m.earlier.CommitTime
	return sum
}

func (n *node) report() inspect.Cluster {
	owned := make(map[string]int)
	report := inspect.Cluster{
		Node: n.id, Moving: len(n.draining), Moves: n.moves,
		Commits: n.fence.commits, FailedCommits: n.fence.failedCommits, CommitTime: n.fence.commitTime,
	}
	for shard, s := range n.table.shards {
		owned[s.row.Owner]++
		if !n.table.owned(shard) {
			report.Unowned++
		}
	}
	report.Owned = owned[n.id]
	for id, peer := range n.table.nodes {
		state := "up"
		if peer.row.Leaving {
			state = "leaving"
		}
		report.Nodes = append(report.Nodes, inspect.Node{Name: id, Addr: peer.row.Address, State: state, Version: peer.row.Version, Shards: owned[id]})
	}
	slices.SortFunc(report.Nodes, func(a, b inspect.Node) int { return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Name, b.Name)) })
	return report
}
