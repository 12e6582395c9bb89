package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// A Catalog is a [Directory] in memory. The zero value is empty.
type Catalog struct {
	entities    map[Kind][]Entity
	positions   map[reference]int // in entities
	credentials map[string][]int  // by how they refer to their consumer: a username or an id
}

// A reference is one way to refer to an entity.
type reference struct {
	kind  Kind
	field field
	text  string
}

type field uint8

const (
	byID field = iota
	byName
	byCustomID
)

// Snapshot reads all of a directory's entities of some kinds, for a job that looks up many.
func Snapshot(ctx context.Context, d Directory, kinds ...Kind) (*Catalog, error) {
	c := &Catalog{}
	for _, kind := range kinds {
		err := d.Each(ctx, kind, func(e Entity) { c.add(kind, e) })
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Catalog) add(kind Kind, e Entity) {
	if c.entities == nil {
		c.entities = map[Kind][]Entity{}
		c.positions = map[reference]int{}
		c.credentials = map[string][]int{}
	}
	for by, text := range [...]string{byID: e.ID, byName: cmp.Or(e.Name, e.Username), byCustomID: e.CustomID} {
		if text != "" {
			c.positions[reference{kind: kind, field: field(by), text: text}] = len(c.entities[kind])
		}
	}
	c.entities[kind] = append(c.entities[kind], e)
}

func (c *Catalog) addCredential(e Entity, consumer string) {
	c.add(Credentials, e)
	c.credentials[consumer] = append(c.credentials[consumer], len(c.entities[Credentials])-1)
}

func (c *Catalog) get(kind Kind, by field, text string) (Entity, bool) {
	i, found := c.positions[reference{kind: kind, field: by, text: text}]
	if !found {
		return Entity{}, false
	}
	return c.entities[kind][i], true
}

// All returns the entities of one kind, in the order in which they were read.
func (c *Catalog) All(kind Kind) []Entity { return c.entities[kind] }

// ByID returns the entity with an id. If there is none, the result has nothing but that id.
func (c *Catalog) ByID(kind Kind, id string) (e Entity, found bool) {
	e, found = c.get(kind, byID, id)
	e.ID = id
	return e, found
}

// Lookup returns the entity with an id, or else with a name or a username.
func (c *Catalog) Lookup(kind Kind, reference string) (Entity, bool) {
	if e, found := c.get(kind, byID, strings.ToLower(reference)); found {
		return e, true
	}
	return c.get(kind, byName, reference)
}

// Find implements [Directory].
func (c *Catalog) Find(_ context.Context, kind Kind, reference string) (Entity, bool, error) {
	e, found := c.Lookup(kind, reference)
	return e, found, nil
}

// FindCustomID implements [Directory].
func (c *Catalog) FindCustomID(_ context.Context, customID string) (Entity, bool, error) {
	e, found := c.get(Consumers, byCustomID, customID)
	return e, found, nil
}

// CredentialsOf implements [Directory].
func (c *Catalog) CredentialsOf(_ context.Context, consumer Entity) ([]Entity, error) {
	positions := c.credentials[consumer.ID]
	if consumer.Username != "" {
		positions = slices.Concat(positions, c.credentials[consumer.Username])
	}
	var credentials []Entity
	for _, i := range positions {
		credentials = append(credentials, c.entities[Credentials][i])
	}
	return credentials, nil
}

// Each implements [Directory].
func (c *Catalog) Each(_ context.Context, kind Kind, visit func(Entity)) error {
	for _, e := range c.entities[kind] {
		visit(e)
	}
	return nil
}
