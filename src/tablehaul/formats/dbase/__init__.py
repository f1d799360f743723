"""dBase tables, alone or as the attributes of a shapefile."""
