package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
)

// workspaceID is the id that every DB-less Kong gives its one workspace.
const workspaceID = "0dc6f45b-8f8d-40d2-a504-473544ee190b"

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
		sum, version := sha256.Sum256([]byte(entity+":"+name)), byte(5)
		if name == "" {
			rand.Read(sum[:])
			version = 4
		}
		sum[6] = version<<4 | sum[6]&0xf
		*id = fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
		t.random[*id] = name == ""
	}
	t.byReference[[2]string{entity, name}], t.byReference[[2]string{entity, *id}] = *id, *id
}

// assignPlugin names a plugin after its scope, unless part of that has a random id.
func (t idTable) assignPlugin(id *string, at scope) {
	name := fmt.Sprint(at)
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
