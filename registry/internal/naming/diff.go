package naming

import "slices"

// Diff returns, in order, the addresses that only now has, and those that only
// before has.
func Diff(before, now map[string]bool) (added, removed []string) {
	return only(now, before), only(before, now)
}

func only(these, others map[string]bool) (addresses []string) {
	for address := range these {
		if !others[address] {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return addresses
}
