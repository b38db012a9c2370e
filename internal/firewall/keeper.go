package firewall

import "slices"

// Keeper keeps ports closed while routes change and others flush the ruleset.
type Keeper struct {
	Ports []Port
	// links only grows: a link stays closed while its default route is away.
	links []string
}

// Repair applies the rules if they are not in force, and then returns a line that says so.
func (k *Keeper) Repair(tunnel string) ([]string, error) {
	rules, err := Public(tunnel, k.Ports)
	if err != nil {
		return nil, err
	}
	k.links = slices.Compact(slices.Sorted(slices.Values(append(rules.Links, k.links...))))
	rules.Links = k.links
	if inForce, err := rules.InForce(); inForce || err != nil {
		return nil, err
	}
	if err := rules.Apply(); err != nil {
		return nil, err
	}
	return []string{rules.String()}, nil
}

// Keep returns a Keeper that starts from these rules.
func (r Rules) Keep() *Keeper { return &Keeper{Ports: r.Ports, links: r.Links} }
