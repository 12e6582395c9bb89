package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/fields"
)

// entities returns the top-level entities of one kind from all of the file's documents.
func (m *migration) entities(kind string) (all []*yaml.Node) {
	for _, root := range m.file.Configurations() {
		all = append(all, kongfile.Items(root, kind)...)
	}
	return all
}

// find returns the entity that a reference names, or nil. A reference is a string or a mapping.
func (m *migration) find(kind string, reference *yaml.Node) *yaml.Node {
	keys := []string{"id", "name", "username", "custom_id"}
	if m.entityIndex[kind] == nil {
		m.entityIndex[kind] = map[[2]string]*yaml.Node{}
		for _, entity := range m.entities(kind) {
			for _, key := range keys {
				m.entityIndex[kind][[2]string{key, kongfile.Text(entity, key)}] = entity
			}
		}
	}
	for _, key := range keys {
		value := cmp.Or(kongfile.Text(reference), kongfile.Text(reference, key))
		if entity := m.entityIndex[kind][[2]string{key, value}]; entity != nil && value != "" {
			return entity
		}
	}
	return nil
}

// A membership puts a consumer in a group. Files have three ways to write one.
type membership struct {
	group    string
	consumer *yaml.Node // nil if it is not in the file

	// item is the membership itself, in the list under key in parent.
	parent, item *yaml.Node
	key          string
}

func (m *migration) memberships() (all []membership) {
	groupName := func(reference *yaml.Node) string {
		return kongfile.Reference(cmp.Or(m.find("consumer_groups", reference), reference))
	}
	for _, consumer := range m.entities("consumers") {
		for _, item := range kongfile.Items(consumer, "groups") {
			all = append(all, membership{
				group: groupName(item), consumer: consumer,
				parent: consumer, key: "groups", item: item,
			})
		}
	}
	for _, group := range m.entities("consumer_groups") {
		for _, item := range kongfile.Items(group, "consumers") {
			all = append(all, membership{
				group: kongfile.Reference(group), consumer: m.find("consumers", item),
				parent: group, key: "consumers", item: item,
			})
		}
	}
	for _, root := range m.file.Configurations() {
		for _, item := range kongfile.Items(root, "consumer_group_consumers") {
			group, consumer := kongfile.Get(item, "consumer_group"), kongfile.Get(item, "consumer")
			all = append(all, membership{
				group: groupName(group), consumer: m.find("consumers", consumer),
				parent: root, key: "consumer_group_consumers", item: item,
			})
		}
	}
	return all
}

// limitedGroups returns a test for the groups that a converted limit depends on.
func (m *migration) limitedGroups() func(group string) bool {
	named, all := map[string]bool{}, false
	for _, c := range m.done {
		for _, group := range c.groups {
			named[group] = true
		}
		identifiers := append(kongfile.Items(c.config, "compound_identifier"), kongfile.Get(c.config, "identifier"),
			kongfile.Get(c.config, "limit_by"))
		all = all || c.readsGroups || lists(identifiers, string(fields.ByConsumerGroup))
	}
	return func(group string) bool { return all || named[group] }
}

// convertMemberships tags each consumer with those of its groups that have limits, and removes such
// a group if nothing else needs it, since open-source Kong refuses a file that has groups.
func (m *migration) convertMemberships() {
	isLimited := m.limitedGroups()
	memberships := slices.DeleteFunc(m.memberships(), func(member membership) bool { return !isLimited(member.group) })
	if len(memberships)+len(m.entities("consumer_groups")) == 0 {
		return
	}
	needed := m.neededGroups()
	for _, member := range memberships {
		if member.consumer == nil {
			m.Add(finding.Error, member.item.Line, member.key,
				"this consumer is not in the file, so it could not be tagged",
				"tag it group:"+member.group+" where it is defined, and remove it here")
			needed[member.group] = true
			continue
		}
		tag := "group:" + member.group
		if !lists(kongfile.Items(member.consumer, "tags"), tag) {
			kongfile.Append(member.consumer, "tags", kongfile.NewScalar(tag))
		}
	}
	for _, member := range memberships {
		if !m.Shadow && !needed[member.group] && member.key != "consumers" { // those go with their group
			m.removal.Add(member.parent, member.key, member.item)
		}
	}

	for _, root := range m.file.Configurations() {
		for _, group := range kongfile.Items(root, "consumer_groups") {
			switch name := kongfile.Reference(group); {
			case m.Shadow:
			case !isLimited(name):
				m.Add(finding.Warning, group.Line, "consumer_groups",
					name+" has no limit and is kept, but only Kong Enterprise accepts consumer groups", "")
			case needed[name]:
				m.Add(finding.Warning, group.Line, "consumer_groups",
					name+" is still in use and is kept, but only Kong Enterprise accepts consumer groups", "")
			default:
				m.Add(finding.Note, group.Line, "consumer_groups", name+" is now the tag group:"+name,
					"give that tag to any members that are defined elsewhere")
				m.removal.Add(root, "consumer_groups", group)
			}
		}
		m.removal.Apply()
		if kongfile.Get(root, "consumer_groups") == nil &&
			kongfile.Key(kongfile.Get(root, "_info"), "consumer_group_policy_overrides") != nil {
			kongfile.Delete(kongfile.Get(root, "_info"), "consumer_group_policy_overrides")
		}
	}
}

// neededGroups returns the groups that a plugin still refers to.
func (m *migration) neededGroups() map[string]bool {
	needed := m.enforcedGroups()
	for _, p := range m.file.Plugins() {
		needed[p.Scope.ConsumerGroup] = true
		if readsGroups(p.Entity) && !isOurs(p) {
			for _, group := range m.entities("consumer_groups") {
				needed[kongfile.Reference(group)] = true
			}
			return needed
		}
		settings := m.file.Config(p)
		if p.Name == "acl" && m.file.Value(kongfile.Get(settings, "include_consumer_groups")) == true {
			for _, name := range append(kongfile.Items(settings, "allow"), kongfile.Items(settings, "deny")...) {
				needed[name.Value] = true
			}
		}
	}
	return needed
}

// readsGroups reports whether some text in a plugin looks like CEL that asks for a consumer's groups.
func readsGroups(n *yaml.Node) bool {
	return strings.Contains(n.Value, "consumer_group.") || slices.ContainsFunc(n.Content, readsGroups)
}
