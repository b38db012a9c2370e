package store

import (
	"crypto/sha256"
	"fmt"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// object is a record as the cluster keeps it: with its table's name, its key, and the JSON that it has in bbolt.
//
// A lease, a peer or a hub is named for its address, so that the API server lets only one holder have that address. The
// other records are named for a hash of their key.
type object struct {
	name string
	kube.RecordSpec
}

// objectOf returns the zero object for a nil row.
func objectOf(table string, row registry.Row) (object, error) {
	if row == nil {
		return object{}, nil
	}
	data, err := row.Encode()
	if err != nil {
		return object{}, err
	}
	name := hashedName(table, row.Key())
	if holder := row.Holder(); holder != nil {
		name = holder.At().String()
	}
	return object{name: name, RecordSpec: kube.RecordSpec{Table: table, Key: row.Key(), Value: string(data)}}, nil
}

func hashedName(table, key string) string {
	return fmt.Sprintf("%s-%.10x", table, sha256.Sum256([]byte(key)))
}

func namesAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

// objectChange is a record's object as it was and as it is. One that does not exist is the zero object.
type objectChange struct {
	was, is object
}

// clusterTables returns all that is kept in the cluster, by the table's name. Only the cursor is each hub's own.
func clusterTables() map[string]registry.StoredTable {
	tables := map[string]registry.StoredTable{}
	for _, table := range append(registry.Tables(), historyTable{}, windowTable{}) {
		tables[table.Name()] = table
	}
	return tables
}

// changedObjects returns the objects that differ between two records.
func changedObjects(tables map[string]registry.StoredTable, before, after registry.Records) ([]objectChange, error) {
	var changes []objectChange
	for name, table := range tables {
		for oldRow, newRow := range table.Changes(before, after) {
			was, err := objectOf(name, oldRow)
			if err != nil {
				return nil, err
			}
			is, err := objectOf(name, newRow)
			if err != nil {
				return nil, err
			}
			if was != is {
				changes = append(changes, objectChange{was: was, is: is})
			}
		}
	}
	return changes, nil
}
