package kongfile

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Many files keep their shared settings under a key that Kong ignores, such as _ignore, and refer to
// them by anchor. When every user of such an anchor has been edited, the anchor takes what the users
// now agree on, so that the file stays as short as it was.

// kongKeys are the keys of a configuration whose values mean something to Kong or decK.
var kongKeys = []string{
	"services",
	"routes",
	"consumers",
	"consumer_groups",
	"consumer_group_plugins",
	"consumer_group_consumers",
	"plugins",
	"partials",
	"upstreams",
	"targets",
	"certificates",
	"ca_certificates",
	"snis",
	"vaults",
	"keys",
	"key_sets",
	"filter_chains",
	"custom_entities",
	"licenses",
	"rbac_roles",
	"_info",
	"_konnect",
	"_plugin_configs",
}

// updateSharedSettings updates the anchors in the parts of a configuration that Kong ignores.
func (s *source) updateSharedSettings(root *yaml.Node) {
	var anchors []*yaml.Node
	for key, value := range Pairs(root) {
		if isConfiguration(root) && !slices.Contains(kongKeys, key.Value) {
			walk(value, func(n *yaml.Node) {
				if len(s.uses[n]) > 0 && n.Kind != yaml.ScalarNode {
					anchors = append(anchors, n)
				}
			})
		}
	}
	for _, anchor := range slices.Backward(anchors) { // a later one may be a user of an earlier one
		uses := s.uses[anchor]
		if !slices.ContainsFunc(uses, func(u *use) bool { return Fingerprint(u.node) == u.asRead }) {
			adopt(anchor, uses)
		}
	}
}

// adopt changes a collection to what its users agree on.
func adopt(shared *yaml.Node, uses []*use) {
	if slices.ContainsFunc(uses, func(u *use) bool { return u.node.Kind != shared.Kind }) {
		return
	}
	if shared.Kind == yaml.MappingNode {
		adoptPairs(shared, uses)
		return
	}
	if slices.ContainsFunc(uses, func(u *use) bool { return len(u.node.Content) != len(shared.Content) }) {
		return
	}
	for i, item := range shared.Content {
		items := make([]*use, len(uses))
		for j, u := range uses {
			items[j] = &use{node: u.node.Content[i]}
		}
		adopt(item, items)
	}
}

func adoptPairs(shared *yaml.Node, uses []*use) {
	type position struct{ line, column int }
	own, written := valuesOf(shared), map[position]bool{}
	for key := range Pairs(shared) {
		written[position{key.Line, key.Column}] = true
	}
	// A plain alias says what the anchor should hold. Without one, those that merge it have a say
	// on the keys that they took from it, and together on new keys.
	plain := slices.IndexFunc(uses, func(u *use) bool { return !u.merges })
	holders, votes := map[string]int{}, map[string][]*use{}
	for _, u := range uses {
		for key, value := range Pairs(u.node) {
			holders[key.Value]++
			if !u.merges || plain < 0 && (written[position{key.Line, key.Column}] || key.Line == 0 && len(uses) > 1) {
				votes[key.Value] = append(votes[key.Value], &use{node: value})
			}
		}
	}

	var content []*yaml.Node
	for key := range Pairs(uses[max(plain, 0)].node) {
		value, voters := own[key.Value], votes[key.Value]
		agreed := len(voters) > 0 && !slices.ContainsFunc(voters, func(u *use) bool {
			return !Equal(u.node, voters[0].node)
		})
		switch {
		case holders[key.Value] < len(uses): // a merge could not take it away again
			continue
		case value == nil && key.Value == "namespace": // whoever uses the anchor next would share its counts
			continue
		case IsMapping(value) && len(voters) > 0, value != nil && !agreed && len(voters) > 0:
			adopt(value, voters)
		case agreed && !Equal(value, voters[0].node):
			value = Copy(voters[0].node)
		}
		if value != nil {
			content = append(content, key, value)
		}
	}
	shared.Content = content
}
