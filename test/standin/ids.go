package main

import (
	"fmt"

	"github.com/google/uuid"
)

// workspaceID is the id that every DB-less Kong gives its one workspace.
const workspaceID = "0dc6f45b-8f8d-40d2-a504-473544ee190b"

// entityNamespace is the root of the version 5 UUIDs that DB-less Kong derives.
var entityNamespace = uuid.MustParse("fd02801f-0957-4a15-a55a-c8d9606f30b5")

// An idTable holds the ids of one load.
type idTable struct {
	byReference map[[2]string]string // by type of entity, and name or id
	random      map[string]bool
}

func newIDTable() idTable { return idTable{map[[2]string]string{}, map[string]bool{}} }

// assign fills in a missing id as DB-less Kong does. An entity with a name gets a version 5 UUID,
// the same everywhere. One without gets a random version 4 UUID at each load.
func (t idTable) assign(id *string, entity, name string) {
	if *id == "" {
		*id = uuid.NewString()
		if name != "" {
			*id = uuid.NewSHA1(uuid.NewSHA1(entityNamespace, []byte(entity+"s")), []byte(name)).String()
		}
		t.random[*id] = name == ""
	}
	t.byReference[[2]string{entity, name}] = *id
	t.byReference[[2]string{entity, *id}] = *id
}

// assignPlugin names a plugin after its scope, unless part of that has a random id.
func (t idTable) assignPlugin(id *string, at scope) {
	name := fmt.Sprintf("plugins:*:%s:%s:%s:%s", at.name, at.route, at.service, at.consumer)
	if t.random[at.route] || t.random[at.service] || t.random[at.consumer] {
		name = ""
	}
	t.assign(id, "plugin", name)
}

// resolve replaces a reference, unless it is empty, with the id that it stands for.
func (t idTable) resolve(reference *string, entity string) error {
	if *reference == "" {
		return nil
	}
	id, found := t.byReference[[2]string{entity, *reference}]
	if !found {
		return fmt.Errorf("no %s %q", entity, *reference)
	}
	*reference = id
	return nil
}
