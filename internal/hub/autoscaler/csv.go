package autoscaler

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// bareID tells a key from other text where no header names the column.
var bareID = regexp.MustCompile(`^[A-Z0-9]{16,128}$`)

// readCSV reads the console's downloads, also once a spreadsheet has saved them with its own separator.
func readCSV(text string) (found fields) {
	for _, separator := range ",;\t|" {
		if strings.ContainsRune(text, separator) {
			found = append(found, readRows(text, separator)...)
		}
	}
	return found
}

func readRows(text string, separator rune) (found fields) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.Comment, reader.FieldsPerRecord = separator, '#', -1
	reader.LazyQuotes, reader.ReuseRecord = true, true
	column := func(row []string, h half) int {
		return slices.IndexFunc(row, func(cell string) bool { return halfNamed(cell) == h })
	}
	idAt, secretAt := -1, -1
	for {
		row, err := reader.Read()
		if err != nil { // With lazy quotes and rows of any length, that is the end.
			return found
		}
		for i := range row {
			row[i] = strings.Trim(row[i], " \t\"'")
		}
		take := func(id, secret int) {
			line, _ := reader.FieldPos(0)
			found.add(idHalf, row[id], fmt.Sprint("row ", line))
			found.add(secretHalf, row[secret], fmt.Sprint("row ", line))
		}
		id, secret := column(row, idHalf), column(row, secretHalf)
		switch {
		case len(found) > maxFields:
			return found
		case id >= 0 && secret >= 0:
			idAt, secretAt = id, secret
		case len(row) >= 2 && bareID.MatchString(row[0]) && secretForm.MatchString(row[1]) &&
			(idAt < 0 || len(row) == 2):
			take(0, 1)
		case len(row) >= 4 && row[0] == "ACCESSKEY": // aws iam create-access-key --output text
			take(1, 3)
		case idAt >= 0 && len(row) > max(idAt, secretAt):
			take(idAt, secretAt)
		}
	}
}
