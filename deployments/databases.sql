-- Run once by the postgres image, on an empty volume. Each role owns one database and no more.
\getenv data_password DATA_PASSWORD
\getenv orchestration_password ORCHESTRATION_PASSWORD

CREATE ROLE tablehaul LOGIN PASSWORD :'data_password';
CREATE ROLE prefect LOGIN PASSWORD :'orchestration_password';
CREATE DATABASE tablehaul OWNER tablehaul;
CREATE DATABASE prefect OWNER prefect;
REVOKE ALL ON DATABASE tablehaul, prefect FROM PUBLIC;
