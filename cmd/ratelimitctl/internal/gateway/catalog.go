package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// A Catalog is a [Directory] in memory. The zero value is empty.
type Catalog struct {
	entities    map[Kind][]*Entity
	indexes     map[index]map[string]*Entity
	credentials map[string][]*Entity // by how they refer to their consumer: a username or an id
}

// An index finds the entities of one kind by one field.
type index struct {
	kind  Kind
	field field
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

func (c *Catalog) add(kind Kind, e Entity) *Entity {
	if c.entities == nil {
		c.entities = map[Kind][]*Entity{}
		c.indexes = map[index]map[string]*Entity{}
		c.credentials = map[string][]*Entity{}
	}
	c.entities[kind] = append(c.entities[kind], &e)
	for by, text := range [...]string{byID: e.ID, byName: cmp.Or(e.Name, e.Username), byCustomID: e.CustomID} {
		if text == "" {
			continue
		}
		at := index{kind: kind, field: field(by)}
		if c.indexes[at] == nil {
			c.indexes[at] = map[string]*Entity{}
		}
		c.indexes[at][text] = &e
	}
	return &e
}

func (c *Catalog) addCredential(e Entity, consumer string) {
	credential := c.add(Credentials, e)
	c.credentials[consumer] = append(c.credentials[consumer], credential)
}

func (c *Catalog) get(kind Kind, by field, text string) (Entity, bool) {
	e := c.indexes[index{kind: kind, field: by}][text]
	if e == nil {
		return Entity{}, false
	}
	return *e, true
}

// All returns the entities of one kind, in the order in which they were read.
func (c *Catalog) All(kind Kind) []Entity { return copies(c.entities[kind]) }

func copies(entities []*Entity) []Entity {
	all := make([]Entity, len(entities))
	for i, e := range entities {
		all[i] = *e
	}
	return all
}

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
	credentials := c.credentials[consumer.ID]
	if consumer.Username != "" {
		credentials = slices.Concat(credentials, c.credentials[consumer.Username])
	}
	return copies(credentials), nil
}

// Each implements [Directory].
func (c *Catalog) Each(_ context.Context, kind Kind, visit func(Entity)) error {
	for _, e := range c.entities[kind] {
		visit(*e)
	}
	return nil
}
