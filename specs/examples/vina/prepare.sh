#!/bin/sh
# Makes the example's data. Needs Debian's autodock-vina (for its receptor) and openbabel.
set -eu
cd "$(dirname "$0")"
gzip -dc /usr/share/doc/autodock-vina/test-data/protein.pdbqt.gz > receptor.pdbqt
mkdir -p ligands
tail -n +2 ligands.csv | while IFS=, read -r name smiles; do
    obabel "-:$smiles" --gen3d -h -O "ligands/$name.pdbqt"
done
