"""What every part needs of the computer: errors, safe output, stored records, parallel work and progress."""
